// The terms that contain a character, with their types.
// :param {character: '膝'}
MATCH (term:Kgner)-[:CONTAINS]->(:Kgner {id: 'character:' + $character})
RETURN substring(term.id, size('term:')) AS term,
       [(term)-[:IS_A]->(type:Kgner) | substring(type.id, size('type:'))] AS types
ORDER BY term
