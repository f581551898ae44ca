// The digests of loaded triples. A later load skips them, so a deleted triple stays deleted.
CREATE (:KgnerLoadedBatch {digests: $digests})
