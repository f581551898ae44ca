// Add a term. `kgner embed --neo4j` links it to its characters as it reads.
// :param {term: '髌股关节疼痛综合征', type: '疾病'}
MERGE (term:Kgner {id: 'term:' + $term})
MERGE (type:Kgner {id: 'type:' + $type})
SET term:Term, term.name = $term, type:Type, type.name = $type
MERGE (term)-[:IS_A]->(type)
