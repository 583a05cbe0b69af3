applyPolicy: Automatic
rules:
  - when: changes.destroy > 0
    action: RequireApproval
    message: deletes need a person
  - when: >-
      plan.resource_changes.exists(r,
        r.type in ["aws_db_instance", "aws_rds_cluster", "google_sql_database_instance"]
        && "delete" in r.change.actions && "create" in r.change.actions)
    action: Deny
    message: a database is never replaced
  - when: changes.add + changes.change + changes.destroy > 20
    action: RequireApproval
    message: more than 20 changes need a person
