// The drugs of the patients with a disease, by number of patients. A drug may be for another disease.
// :param {disease: '糖尿病'}
MATCH (:Kgner {id: 'term:' + $disease})-[:SYNONYM_OF*0..1]->(:Kgner)<-[:KIND_OF*0..]-(:Kgner)
      <-[:MENTIONS]-(:KgnerFinding {status: 'yes'})<-[:HAS_FINDING]-()<-[:HAS_NOTE]-(patient:KgnerPatient)
WITH DISTINCT patient
MATCH (patient)-[:HAS_NOTE]->()-[:HAS_FINDING]->(drug:KgnerFinding {kind: 'drug', status: 'yes'})
RETURN drug.name AS drug, count(DISTINCT patient) AS patients
ORDER BY patients DESC, drug
