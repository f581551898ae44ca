// Give nodes of one kind a name and a label, which kgner substitutes for NAME.
// :param {prefix: 'term:', limit: 10000}
MATCH (node:Kgner)
WHERE node.id STARTS WITH $prefix AND NOT node:`NAME`
WITH node LIMIT $limit
SET node:`NAME`, node.name = substring(node.id, size($prefix))
RETURN count(node) AS nodes
