/** The system call filter, as the classic BPF program that bubblewrap loads. */

type Numbers = readonly [x64: number, arm64: number];
type Instruction = readonly [code: number, skipIfTrue: number, skipIfFalse: number, operand: number];

export const ARCHITECTURES: readonly string[] = ["x64", "arm64"];
const AUDIT_ARCH: Numbers = [0xc000003e, 0xc00000b7];

/** They answer "not implemented", which libraries know how to do without. */
const ABSENT: Readonly<Record<string, Numbers>> = {
  // A user namespace would give back every capability. clone3's flags are out of a filter's sight.
  unshare: [272, 97],
  setns: [308, 268],
  clone3: [435, 435],
  // Namespaces do not cover the server's keyring.
  add_key: [248, 217],
  request_key: [249, 218],
  keyctl: [250, 219],
  // These hold memory that belongs to no process and no limited folder.
  memfd_create: [319, 279],
  memfd_secret: [447, 447],
  shmget: [29, 194],
  semget: [64, 190],
  msgget: [68, 186],
  // The first process ties the sandbox's life to the server's, and must not be tampered with.
  ptrace: [101, 117],
  process_vm_writev: [311, 271],
  pidfd_getfd: [438, 438],
  // Large parts of the kernel that no calculation needs.
  bpf: [321, 280],
  perf_event_open: [298, 241],
  userfaultfd: [323, 282],
  io_uring_setup: [425, 425],
};
const CLONE: Numbers = [56, 220];
const CLONE_NEWUSER: number = 0x10000000;
const SOCKET: Numbers = [41, 198];
/** Unix, IPv4, IPv6 and netlink stay inside a network namespace. Not every family does. */
const SOCKET_FAMILIES: readonly number[] = [1, 2, 10, 16];
/** From here up, the numbers are those of the x32 ABI, which would be a second way to each call. */
const X32_BIT: number = 0x40000000;

const OFFSET = { number: 0, architecture: 4, firstArgument: 16 } as const;
const JUMP = { equal: 0x15, atLeast: 0x35, anyBit: 0x45 } as const;
const load = (offset: number): Instruction => [0x20, 0, 0, offset];
const finish = (action: number): Instruction => [0x06, 0, 0, action];
const fail = (errno: number): Instruction => finish(0x50000 | errno);
const ALLOW: Instruction = finish(0x7fff0000);
const EPERM: Instruction = fail(1);
const ENOSYS: Instruction = fail(38);
const EAFNOSUPPORT: Instruction = fail(97);

const when = (jump: number, operand: number, ...body: Instruction[]): Instruction[] => [
  [jump, 0, body.length, operand],
  ...body,
];

export function seccompProgram(): Buffer {
  const here = (numbers: Numbers): number => numbers[ARCHITECTURES.indexOf(process.arch)] as number;
  const argument = load(OFFSET.firstArgument);
  const families = SOCKET_FAMILIES.flatMap((family) => when(JUMP.equal, family, ALLOW));
  const rules = [
    load(OFFSET.number),
    ...when(JUMP.atLeast, X32_BIT, ENOSYS),
    ...Object.values(ABSENT).flatMap((call) => when(JUMP.equal, here(call), ENOSYS)),
    ...when(JUMP.equal, here(CLONE), argument, ...when(JUMP.anyBit, CLONE_NEWUSER, EPERM), ALLOW),
    ...when(JUMP.equal, here(SOCKET), argument, ...families, EAFNOSUPPORT),
    ALLOW,
  ];
  const program = [load(OFFSET.architecture), ...when(JUMP.equal, here(AUDIT_ARCH), ...rules), ENOSYS];
  const bytes = Buffer.alloc(8 * program.length);
  for (const [index, [code, skipIfTrue, skipIfFalse, operand]] of program.entries()) {
    bytes.writeUInt16LE(code, 8 * index);
    bytes.set([skipIfTrue, skipIfFalse], 8 * index + 2);
    bytes.writeUInt32LE(operand, 8 * index + 4);
  }
  return bytes;
}
