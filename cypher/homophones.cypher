// The characters that share a reading with this one.
// :param {character: '膝'}
MATCH (given:Kgner {id: 'character:' + $character})-[:HAS_PINYIN]->(pinyin:Kgner)
MATCH (pinyin)-[:REPRESENTS]->(other:Kgner)
WHERE other <> given
WITH pinyin, other ORDER BY other.id
RETURN substring(pinyin.id, size('pinyin:')) AS pinyin,
       collect(substring(other.id, size('character:'))) AS characters
ORDER BY pinyin
