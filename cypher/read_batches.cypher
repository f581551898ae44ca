MATCH (batch:KgnerLoadedBatch)
RETURN batch.digests AS digests
