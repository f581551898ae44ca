// A note's id is a digest of its patient, date, column and text.
CREATE CONSTRAINT kgner_note_id IF NOT EXISTS FOR (note:KgnerNote) REQUIRE note.id IS UNIQUE
