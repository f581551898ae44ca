// One row for each node. Relationships with the database's other data are not part of the graph.
MATCH (head:Kgner)
RETURN head.id AS head, [(head)-[link]->(tail:Kgner) | [type(link), tail.id]] AS links
