// Every node of the graph has the label Kgner and an id of the form kind:value.
CREATE CONSTRAINT kgner_id IF NOT EXISTS FOR (node:Kgner) REQUIRE node.id IS UNIQUE
