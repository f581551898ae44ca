// The 形声 characters that are built on a component, with their readings.
// :param {character: '各'}
MATCH (member:Kgner)-[:HAS_COMPONENT]->(:Kgner {id: 'character:' + $character})
WHERE (member)-[:HAS_MORPHOLOGY]->(:Kgner {id: 'morphology:形声'})
RETURN substring(member.id, size('character:')) AS character,
       [(member)-[:HAS_PINYIN]->(pinyin:Kgner) | substring(pinyin.id, size('pinyin:'))] AS readings
ORDER BY character
