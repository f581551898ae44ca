// The radicals typical of a type: the fraction of its terms with each, and that of all terms.
// :param {type: '疾病'}
MATCH (term:Kgner) WHERE term.id STARTS WITH 'term:'
WITH term, exists((term)-[:IS_A]->(:Kgner {id: 'type:' + $type})) AS ofType
WITH collect([term, ofType]) AS terms, sum(toInteger(ofType)) AS typeSize
WITH terms, typeSize, size(terms) AS total
UNWIND terms AS entry
WITH entry[0] AS term, entry[1] AS ofType, typeSize, total
MATCH (term)-[:CONTAINS]->(:Kgner)-[:HAS_RADICAL]->(radical:Kgner)
WITH DISTINCT radical, term, ofType, typeSize, total
WITH radical, typeSize, total, sum(toInteger(ofType)) AS inType, count(term) AS inAll
WHERE inType > 0
RETURN substring(radical.id, size('radical:')) AS radical,
       round(1.0 * inType / typeSize, 3) AS typeFraction,
       round(1.0 * inAll / total, 3) AS overallFraction
ORDER BY typeFraction - overallFraction DESC, radical
LIMIT 10
