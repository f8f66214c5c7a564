const DAY_OF_YEAR: string = String.raw`(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31`;
const MULTIPLE_OF_4: string = "(0[48]|[2468][048]|[13579][26])";
const DATE: string = String.raw`(\d{4}-(${DAY_OF_YEAR})|(\d\d${MULTIPLE_OF_4}|${MULTIPLE_OF_4}00)-02-29)`;
const HOUR_MINUTE: string = String.raw`([01]\d|2[0-3]):[0-5]\d`;
const CLOCK: string = String.raw`${HOUR_MINUTE}:[0-5]\d(\.\d{1,9})?`;
const ZONE: string = `(Z|[+-]${HOUR_MINUTE})`;
const COUNT: string = String.raw`\d{1,9}`;
/** RFC 3339 skips no unit between two others, so `P1Y2D` is no duration. */
const DAYS: string = `(${COUNT}Y(${COUNT}M(${COUNT}D)?)?|${COUNT}M(${COUNT}D)?|${COUNT}D)`;
const HOURS: string = `T(${COUNT}H(${COUNT}M(${COUNT}S)?)?|${COUNT}M(${COUNT}S)?|${COUNT}S)`;
const LABEL: string = "[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?";
const SHORT_LABEL: string = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,39}[a-zA-Z0-9])?";
const MAILBOX_WORD: string = "[\\w!#$%&'*+/=?^`{|}~-]+";
const EMAIL: string = String.raw`${MAILBOX_WORD}(\.${MAILBOX_WORD})*@${LABEL}(\.${LABEL})+`;
const OCTET: string = String.raw`(\d|[1-9]\d|1\d\d|2[0-4]\d|25[0-5])`;
const HEX: string = "[0-9a-fA-F]";
const URI_TEXT: string = String.raw`([\w.~!$&'()*+,;=:@/?-]|%${HEX}{2})*`;
const FRAGMENT: string = `(#${URI_TEXT})?`;
const URI: string = String.raw`[a-z][a-z0-9+.-]*:(//[\w.-]+(:\d+)?([/?]${URI_TEXT})?|\w${URI_TEXT})${FRAGMENT}`;
const BASE64: string = "[a-zA-Z0-9+/]";

const groups = (min: number, max: number): string =>
  max === 0 ? "" : `(${HEX}{1,4}(:${HEX}{1,4}){${Math.max(min - 1, 0)},${max - 1}})${min === 0 ? "?" : ""}`;
const SHORTENED_IPV6: readonly string[] = [0, 1, 2, 3, 4, 5, 6, 7].map((n) => `${groups(n, n)}::${groups(0, 7 - n)}`);

/** Pydantic names a format after each version. */
const uuidPattern = (version: number): string => `${HEX}{8}-${HEX}{4}-${version}${HEX}{3}-[89abAB]${HEX}{3}-${HEX}{12}`;

/** The usual spellings of each format. They need not be all that its standard allows. */
export const FORMATS: ReadonlyMap<string, string> = new Map(
  Object.entries({
    date: DATE,
    time: CLOCK + ZONE,
    "date-time": `${DATE}T${CLOCK}${ZONE}`,
    "iso-time": `${CLOCK}${ZONE}?`,
    "iso-date-time": `${DATE}T${CLOCK}${ZONE}?`,
    duration: `P(${COUNT}W|${DAYS}(${HOURS})?|${HOURS})`,
    email: EMAIL,
    "idn-email": EMAIL,
    // Six labels of 41 characters stay within the 253 that a name may have.
    hostname: String.raw`${SHORT_LABEL}(\.${SHORT_LABEL}){0,5}`,
    ipv4: String.raw`${OCTET}(\.${OCTET}){3}`,
    ipv6: [groups(8, 8), ...SHORTENED_IPV6].join("|"),
    uuid: `${HEX}{8}(-${HEX}{4}){3}-${HEX}{12}`,
    ...Object.fromEntries([1, 3, 4, 5, 6, 7, 8].map((version) => [`uuid${version}`, uuidPattern(version)])),
    uri: URI,
    iri: URI,
    "uri-reference": String.raw`${URI}|/?([\w.~-]+([/?]${URI_TEXT})?)?${FRAGMENT}`,
    "json-pointer": "(/([^~]|~[01])*)?",
    byte: `(${BASE64}{4})*(${BASE64}{2}==|${BASE64}{3}=)?`,
  }),
);

const anyUnits = (units: string): string => Array.from(units, (unit) => `(${COUNT}${unit})?`).join("");

/** For values that a schema itself lists. Its author may follow ISO 8601, whose durations can skip a unit. */
export const LISTED_FORMATS: ReadonlyMap<string, string> = new Map(FORMATS).set(
  "duration",
  `^(?!.*[PT]$)P(${COUNT}W|${anyUnits("YMD")}(T${anyUnits("HMS")})?)`,
);

/** Validators check these, so ignoring them would break the promise. Any other format is an annotation. */
export const UNSUPPORTED_FORMATS: ReadonlySet<string> = new Set([
  ...["regex", "url", "uri-template", "iri-reference", "idn-hostname"],
  ...["relative-json-pointer", "json-pointer-uri-fragment"],
]);
