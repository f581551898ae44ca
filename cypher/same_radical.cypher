// The characters that share this one's radical, those in most terms first.
// :param {character: '膝'}
MATCH (:Kgner {id: 'character:' + $character})-[:HAS_RADICAL]->(:Kgner)<-[:HAS_RADICAL]-(other:Kgner)
RETURN substring(other.id, size('character:')) AS character,
       size([(other)<-[:CONTAINS]-(term:Kgner) | term]) AS terms
ORDER BY terms DESC, character
