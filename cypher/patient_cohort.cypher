// The patients with a disease and a test result above a threshold, and their drugs of one class.
// :param {disease: '糖尿病', test: 'HbA1c', threshold: 9, unit: '%', drug: '降糖药'}
MATCH (:Kgner {id: 'term:' + $disease})-[:SYNONYM_OF*0..1]->(:Kgner)<-[:KIND_OF*0..]-(:Kgner)
      <-[:MENTIONS]-(:KgnerFinding {status: 'yes'})<-[:HAS_FINDING]-()<-[:HAS_NOTE]-(patient:KgnerPatient)
WITH DISTINCT patient
MATCH (patient)-[:HAS_NOTE]->()-[:HAS_FINDING]->(result:KgnerFinding)-[:MENTIONS]->(:Kgner)
      -[:KIND_OF*0..]->(:Kgner)<-[:SYNONYM_OF*0..1]-(:Kgner {id: 'term:' + $test})
WHERE result.status IN ['yes', 'no', 'possible']
  AND result.numeric_value > $threshold AND result.normalized_unit = toLower($unit)
WITH patient, max(result.numeric_value) AS highest
OPTIONAL MATCH (patient)-[:HAS_NOTE]->()-[:HAS_FINDING]->(drug:KgnerFinding {status: 'yes'})-[:MENTIONS]->(:Kgner)
      -[:KIND_OF*0..]->(:Kgner)<-[:SYNONYM_OF*0..1]-(:Kgner {id: 'term:' + $drug})
WITH patient, highest, drug.name AS name ORDER BY name
RETURN patient.id AS patient, highest, collect(DISTINCT name) AS drugs
ORDER BY patient
