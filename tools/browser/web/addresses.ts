/** SSRF protection: only public addresses may be reached, and those that the operator allows. */
import { isIP } from "node:net";
import ipaddr from "ipaddr.js";

type Address = ipaddr.IPv4 | ipaddr.IPv6;
type Range = [Address, number];

/** Azure's host services. The other clouds keep their metadata in ranges that are not public anyway. */
const AZURE_PLATFORM: string = "168.63.129.16";
const GLOBAL_IPV6: Range = ipaddr.parseCIDR("2000::/3");
const NAT64: Range = ipaddr.parseCIDR("64:ff9b::/96");
const KINDS: Readonly<Record<string, string>> = {
  loopback: "loopback",
  private: "private",
  uniqueLocal: "private",
  carrierGradeNat: "private",
  linkLocal: "link-local",
};

const isWithin = (address: Address, [base, bits]: Range): boolean =>
  address.kind() === base.kind() && address.match(base, bits);

/** An IPv4-mapped or NAT64 address is judged as the IPv4 address inside it. */
function unwrapIpv4(address: Address): Address {
  const isWrapper = address.range() === "ipv4Mapped" || isWithin(address, NAT64);
  return isWrapper ? ipaddr.fromByteArray(address.toByteArray().slice(-4)) : address;
}

/** A bare address is a range of one. */
export function parseRange(text: string): Range | undefined {
  const [address = "", bits] = text.trim().split("/");
  if (isIP(address) === 0) return undefined;
  const range = bits === undefined ? `${address}/${isIP(address) === 4 ? 32 : 128}` : text.trim();
  return ipaddr.isValidCIDR(range) ? ipaddr.parseCIDR(range) : undefined;
}

/** The kind of address, such as "loopback", if it is refused. Undefined if it is allowed. */
export function blockedKind(text: string, allowed: readonly string[]): string | undefined {
  if (isIP(text) === 0 || !ipaddr.isValid(text)) return "malformed";
  const written = ipaddr.parse(text);
  const address = unwrapIpv4(written);
  const ranges = allowed.map(parseRange).filter((range) => range !== undefined);
  if (ranges.some((range) => isWithin(address, range) || isWithin(written, range))) return undefined;
  if (address.toString() === AZURE_PLATFORM) return "metadata";
  const isPublic = address.range() === "unicast" && (address.kind() === "ipv4" || isWithin(address, GLOBAL_IPV6));
  return isPublic ? undefined : (KINDS[address.range()] ?? "reserved");
}
