// Forget the earlier loads on request, or if the whole graph was deleted.
OPTIONAL MATCH (node:Kgner)
WITH node LIMIT 1
WITH node WHERE $force OR node IS NULL
MATCH (batch:KgnerLoadedBatch)
DELETE batch
