// One patient's findings by date: the finding's own, or else its note's.
// :param {patient: 'P001'}
MATCH (:KgnerPatient {id: $patient})-[:HAS_NOTE]->(note:KgnerNote)-[:HAS_FINDING]->(finding:KgnerFinding)
RETURN coalesce(finding.date, note.date) AS date, finding.name AS name, finding.status AS status,
       finding.value AS value, finding.unit AS unit, finding.dose AS dose
ORDER BY date, note.id, finding.start
