/** What the two databases spell differently. */
export interface SchemaDialect {
  readonly text: string;
  readonly integer: string;
  readonly bytes: string;
  /** A primary key that counts up. */
  readonly serial: string;
  /** Follows a table's columns. */
  readonly options: string;
  /** Selects `position` and `held_id` for each file or container that a row of `items` names. */
  readonly heldIds: string;
}
