import type { JSX } from "preact";
import { useId } from "preact/hooks";

interface ChoiceProps<Value extends string> {
  readonly label: string;
  /** Each value's name. */
  readonly options: Readonly<Partial<Record<Value, string>>>;
  readonly value: Value;
  onChange(value: Value): void;
}

/** Radio buttons that look like one switch. */
export function Switch<Value extends string>({ label, options, value, onChange }: ChoiceProps<Value>): JSX.Element {
  const name = useId();
  return (
    <fieldset class="switch" aria-label={label}>
      {Object.entries(options).map(([option, text]) => (
        <label key={option}>
          <input type="radio" name={name} checked={option === value} onChange={() => onChange(option as Value)} />
          {text as string}
        </label>
      ))}
    </fieldset>
  );
}

export const Select = <Value extends string>({ label, options, value, onChange }: ChoiceProps<Value>): JSX.Element => (
  <label class="field">
    <span>{label}</span>
    <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value as Value)}>
      {Object.entries(options).map(([option, text]) => (
        <option key={option} value={option}>
          {text as string}
        </option>
      ))}
    </select>
  </label>
);
