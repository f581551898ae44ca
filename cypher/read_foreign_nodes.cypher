// One row for each node that kgner did not write. A name is the first property of $keys that is set.
// :param {keys: ['name'], labels: []}
MATCH (head)
WHERE none(label IN labels(head) WHERE label STARTS WITH 'Kgner')
  AND (size($labels) = 0 OR any(label IN labels(head) WHERE label IN $labels))
RETURN [key IN $keys WHERE head[key] IS NOT NULL | head[key]][0] AS name,
       labels(head) AS labels,
       keys(head) AS properties,
       [(head)-[link]->(tail)
        WHERE none(label IN labels(tail) WHERE label STARTS WITH 'Kgner')
          AND (size($labels) = 0 OR any(label IN labels(tail) WHERE label IN $labels))
        | [type(link), [key IN $keys WHERE tail[key] IS NOT NULL | tail[key]][0]]] AS links
