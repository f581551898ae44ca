// Heads and tails are indices into $ids, so that each node is looked up once a batch.
// Before Neo4j 5.26 a type cannot be a parameter, so kgner substitutes the escaped name for NAME.
// :param {ids: ['term:肺炎', 'term:发热'], heads: [0], tails: [1]}
UNWIND range(0, size($ids) - 1) AS nodeIndex
MERGE (node:Kgner {id: $ids[nodeIndex]})
WITH node ORDER BY nodeIndex
WITH collect(node) AS nodes
UNWIND range(0, size($heads) - 1) AS row
WITH nodes[$heads[row]] AS head, nodes[$tails[row]] AS tail
MERGE (head)-[:`NAME`]->(tail)
