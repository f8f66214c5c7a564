export const CONTROLS = ["start", "end", "message", "channel", "constrain", "return", "call"] as const;
export type Control = (typeof CONTROLS)[number];
export type ControlIds = Readonly<Record<Control, number>>;

/** The control ids of `o200k_harmony`, the encoding of the published gpt-oss models. */
export const O200K_CONTROL_IDS: ControlIds = {
  return: 200002,
  constrain: 200003,
  channel: 200005,
  start: 200006,
  end: 200007,
  message: 200008,
  call: 200012,
};

export const controlMarker = (control: Control): string => `<|${control}|>`;

/** A control token's id, or text. Text never becomes a control token, whatever it spells. */
export type Piece = number | string;

export interface Encoding {
  readonly controlIds: ControlIds;
  /** The bytes of an ordinary token; undefined for control and reserved ids. */
  bytesOf(id: number): Uint8Array | undefined;
}
