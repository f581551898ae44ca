// Remove up to 200 patients with their notes and findings. Repeat until it returns 0.
MATCH (patient:KgnerPatient)
WITH patient LIMIT 200
FOREACH (finding IN [(patient)-[:HAS_NOTE]->(:KgnerNote)-[:HAS_FINDING]->(node:KgnerFinding) | node] | DETACH DELETE finding)
FOREACH (note IN [(patient)-[:HAS_NOTE]->(node:KgnerNote) | node] | DETACH DELETE note)
DETACH DELETE patient
RETURN count(*) AS patients
