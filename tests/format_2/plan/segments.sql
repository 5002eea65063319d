-- ticked is 1 in the segments that the rules would contact. They only imitate the
-- list in targets.csv, and know nothing of a cap. contact is ticked less this
-- list's holdout, who must be left alone, and is NULL if none of their IDs is in
-- the table. For later customers, take contact from `steadylift score`, which
-- draws a new one.
WITH segments AS (SELECT
  customers."customer_id" AS id,
  LTRIM(CASE WHEN TRIM(CAST(customers."customer_id" AS VARCHAR), ' 	 ') LIKE '%.%' THEN RTRIM(TRIM(CAST(customers."customer_id" AS VARCHAR), ' 	 '), '0')
  ELSE TRIM(CAST(customers."customer_id" AS VARCHAR), ' 	 ') || '.' END, '0') AS plain_id,
  CASE WHEN (CASE WHEN (customers."months" IS NULL OR LOWER(TRIM(CAST(customers."months" AS VARCHAR), ' 	 ')) IN ('', 'na', 'n/a', 'n.a.', '<na>', 'nan', 'null', 'none', '-', '?', '\n') OR TRIM(CAST(customers."months" AS VARCHAR), ' 	 ') LIKE '#%') THEN TRUE ELSE CAST(customers."months" AS DOUBLE) > 22.5e0 END) THEN
    CASE WHEN (CASE WHEN (customers."months" IS NULL OR LOWER(TRIM(CAST(customers."months" AS VARCHAR), ' 	 ')) IN ('', 'na', 'n/a', 'n.a.', '<na>', 'nan', 'null', 'none', '-', '?', '\n') OR TRIM(CAST(customers."months" AS VARCHAR), ' 	 ') LIKE '#%') THEN TRUE ELSE CAST(customers."months" AS DOUBLE) > 30.5e0 END) THEN
      'F'
    ELSE
      CASE WHEN LOWER(TRIM(CAST(customers."autopay" AS VARCHAR), ' 	 ')) IN ('yes', 'y', 'true', 't', '1', '1.0') THEN
        'E'
      ELSE
        'D'
      END
    END
  ELSE
    CASE WHEN (CASE WHEN (customers."months" IS NULL OR LOWER(TRIM(CAST(customers."months" AS VARCHAR), ' 	 ')) IN ('', 'na', 'n/a', 'n.a.', '<na>', 'nan', 'null', 'none', '-', '?', '\n') OR TRIM(CAST(customers."months" AS VARCHAR), ' 	 ') LIKE '#%') THEN TRUE ELSE CAST(customers."months" AS DOUBLE) > 3.5e0 END) THEN
      CASE WHEN (CASE WHEN (customers."months" IS NULL OR LOWER(TRIM(CAST(customers."months" AS VARCHAR), ' 	 ')) IN ('', 'na', 'n/a', 'n.a.', '<na>', 'nan', 'null', 'none', '-', '?', '\n') OR TRIM(CAST(customers."months" AS VARCHAR), ' 	 ') LIKE '#%') THEN TRUE ELSE CAST(customers."months" AS DOUBLE) > 12.5e0 END) THEN
        'C'
      ELSE
        'B'
      END
    ELSE
      'A'
    END
  END AS segment,
  LOWER(TRIM(CAST(customers."consent" AS VARCHAR), ' 	 ')) IN ('yes', 'y', 'true', 't', '1', '1.0') AS eligible
FROM customers),
marked AS (SELECT *, CASE WHEN segments.plain_id IN ('K-0020020.', 'K-0020027.', 'K-0020034.', 'K-0020035-Zürich-Nord.', 'K-0020039-Zürich-Nord.', 'K-0020042.', 'K-0020047.', 'K-0020066.', 'K-0020080.', 'K-0020084.', 'K-0020086.', 'K-0020110.', 'K-0020116.', 'K-0020141.', 'K-0020149-Zürich-Nord.', 'K-0020158.', 'K-0020163.', 'K-0020167.', 'K-0020190.', 'K-0020193.', 'K-0020226.', 'K-0020245-Zürich-Nord.', 'K-0020274.', 'K-0020301.', 'K-0020309.', 'K-0020349-Zürich-Nord.', 'K-0020351.', 'K-0020402.', 'K-0020425.', 'K-0020428.', 'K-0020474.', 'K-0020481.', 'K-0020492.', 'K-0020495-Zürich-Nord.') THEN 1 ELSE 0 END AS held_out FROM segments)
SELECT
  marked.id AS "customer_id",
  marked.segment,
  CASE WHEN marked.segment IN ('A', 'B', 'C', 'D') AND marked.eligible THEN 1 ELSE 0 END AS ticked,
  CASE WHEN (SELECT MAX(held_out) FROM marked) = 0 THEN NULL
  WHEN marked.segment IN ('A', 'B', 'C', 'D') AND marked.eligible THEN 1 - marked.held_out ELSE 0 END AS contact
FROM marked;
