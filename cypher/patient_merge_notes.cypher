// Add notes, or replace their findings. Terms are matched and never created.
// :param {notes: [{id: 'n1', patient: 'P1', date: '2024-03-01', findings: [{name: '糖尿病', kind: 'finding', status: 'yes'}]}]}
UNWIND $notes AS row
MERGE (patient:KgnerPatient {id: row.patient})
MERGE (note:KgnerNote {id: row.id})
MERGE (patient)-[:HAS_NOTE]->(note)
SET note.date = row.date, note.text = row.text
FOREACH (old IN [(note)-[:HAS_FINDING]->(finding:KgnerFinding) | finding] | DETACH DELETE old)
WITH note, row
UNWIND row.findings AS properties
CREATE (note)-[:HAS_FINDING]->(finding:KgnerFinding)
SET finding = properties
WITH finding, properties
OPTIONAL MATCH (term:Kgner {id: 'term:' + properties.name})
FOREACH (_ IN CASE WHEN term IS NOT NULL THEN [1] END | CREATE (finding)-[:MENTIONS]->(term))
RETURN count(finding) AS findings, count(term) AS linked
