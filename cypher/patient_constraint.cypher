// Patients, notes and findings never have the label Kgner, so the knowledge graph excludes them.
CREATE CONSTRAINT kgner_patient_id IF NOT EXISTS FOR (patient:KgnerPatient) REQUIRE patient.id IS UNIQUE
