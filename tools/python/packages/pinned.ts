/** The packages that gpt-oss imports most, which every sandbox has by default. The hashes are PyPI's. */
import { allows, fitsTags, type Interpreter, parseWheelName } from "../../wheels/compatibility.ts";
import type { PinnedWheel } from "../../wheels/install.ts";

export interface Pin extends PinnedWheel {
  /** Where its tags do not say it. */
  readonly requiresPython?: string;
}

/**
 * There is none for WebAssembly, on purpose: that build's default integers have 32 bits, so that
 * `np.prod(np.arange(1, 16))` is wrong with no warning.
 */
const NUMPY: Readonly<Record<string, string>> = {
  "numpy-2.5.5-cp315-cp315t-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl":
    "b6e30929e3443f46aa7be2749fb003fefbbad6b6a1e2168bf8850a55b657914a",
  "numpy-2.5.5-cp315-cp315t-manylinux_2_27_aarch64.manylinux_2_28_aarch64.whl":
    "178cb1eaed819b2cb4e398c554b0776d1499f307e30cb58b9bae1921de35dae6",
  "numpy-2.5.5-cp315-cp315-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl":
    "9c3e1ac3cd5d3329f4d38709ff4c21f0621bbe8779c094d6de8ec8347246fcdc",
  "numpy-2.5.5-cp315-cp315-manylinux_2_27_aarch64.manylinux_2_28_aarch64.whl":
    "a207eb88a18e30add597c366c1db7e79f48fc94084b8e7dbd0eefb95a645db12",
  "numpy-2.5.5-cp314-cp314t-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl":
    "479e43c183049ec1a820eeb36549e493924f56b3e893a1d5865d0fff12abad47",
  "numpy-2.5.5-cp314-cp314t-manylinux_2_27_aarch64.manylinux_2_28_aarch64.whl":
    "e99bf8a3d54693f2063fa6c7d13955d460a9f543d9dbc80e69a92da288259b28",
  "numpy-2.5.5-cp314-cp314-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl":
    "c48960d420e90cf305cb1fde0d4e6082cc90512cda87a9acf0b6e04e91cf4abe",
  "numpy-2.5.5-cp314-cp314-manylinux_2_27_aarch64.manylinux_2_28_aarch64.whl":
    "cc6eb7502facce90349b4097a26821af224aaa0ab36e78304711cdb544352882",
  "numpy-2.5.5-cp313-cp313-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl":
    "824025655df929268bfe6b47ed91a00d14209a6f760847cf150be446829e1ce4",
  "numpy-2.5.5-cp313-cp313-manylinux_2_27_aarch64.manylinux_2_28_aarch64.whl":
    "ae2b8285d0b4eed24739c3ca9ec0fa424a0247489c01e1d5fe2815a599e11d33",
  "numpy-2.5.5-cp312-cp312-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl":
    "704d819265e5d1064d932968e9ee85fff2103ccc78c05b878c06943ba27b8507",
  "numpy-2.5.5-cp312-cp312-manylinux_2_27_aarch64.manylinux_2_28_aarch64.whl":
    "a0750f2156d53446caca85663d0b65d67214e1664b9050454a731ea1418d176a",
  "numpy-2.4.6-cp311-cp311-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl":
    "89cd468399cfd2504718f0ba50e410dca55a170b61a02ad92bb18c8a65186e93",
  "numpy-2.4.6-cp311-cp311-manylinux_2_27_aarch64.manylinux_2_28_aarch64.whl":
    "0ab0a9c4ffb1a6d95ef519fe4247dba8eb6b18ad93999f76b7f657039acabd47",
  "numpy-2.2.6-cp310-cp310-manylinux_2_17_x86_64.manylinux2014_x86_64.whl":
    "fc7b73d02efb0e18c000e9ad8b83480dfcd5dfd11065997ed4c6747470ae8915",
  "numpy-2.2.6-cp310-cp310-manylinux_2_17_aarch64.manylinux2014_aarch64.whl":
    "efd28d4e9cd7d7a8d39074a4d44c63eda73401580c5c76acda2ce969e0a38e83",
  "numpy-2.0.2-cp39-cp39-manylinux_2_17_x86_64.manylinux2014_x86_64.whl":
    "f26b258c385842546006213344c50655ff1555a9338e2e5e02a0756dc3e803dd",
  "numpy-2.0.2-cp39-cp39-manylinux_2_17_aarch64.manylinux2014_aarch64.whl":
    "1e795a8be3ddbac43274f18588329c72939870a16cae810c2b73461c40718ab1",
  "numpy-1.24.4-cp38-cp38-manylinux_2_17_x86_64.manylinux2014_x86_64.whl":
    "dd80e219fd4c71fc3699fc1dadac5dcf4fd882bfc6f7ec53d30fa197b8ee22dc",
  "numpy-1.24.4-cp38-cp38-manylinux_2_17_aarch64.manylinux2014_aarch64.whl":
    "a5425b114831d1e77e4b5d812b69d11d962e104095a5b9c3b641a218abcc050e",
};

/** Of each package, the first that fits is taken. */
export const PINS: readonly Pin[] = [
  {
    filename: "sympy-1.14.0-py3-none-any.whl",
    sha256: "e091cc3e99d2141a0ba2847328f5479b05d94a6635cb96148ccb3f34671bd8f5",
    requiresPython: ">=3.9",
  },
  {
    filename: "sympy-1.13.3-py3-none-any.whl",
    sha256: "54612cf55a62755ee71824ce692986f23c88ffa77207b30c1368eda4a7060f73",
  },
  {
    filename: "mpmath-1.3.0-py3-none-any.whl",
    sha256: "a0b2b9fe80bbcd81a6647ff13108738cfb482d481d826cc0e02f5b35e5c88d2c",
  },
  ...Object.entries(NUMPY).map(([filename, sha256]) => ({ filename, sha256 })),
];

/** A Python keeps those that it has, since its other packages may be built against them. */
export function selectPins(
  pins: readonly Pin[],
  interpreter: Interpreter,
  ownModules: readonly string[],
): PinnedWheel[] {
  // The pinned sympy works only with some releases of mpmath, so it brings its own.
  const hasOwn = (name: string): boolean => ownModules.includes(name) && (name !== "mpmath" || hasOwn("sympy"));
  const selected = new Map<string, PinnedWheel>();
  for (const { filename, sha256, requiresPython = "" } of pins) {
    const wheel = parseWheelName(filename);
    if (wheel === undefined || selected.has(wheel.name) || hasOwn(wheel.name)) continue;
    if (fitsTags(wheel, interpreter) && allows(requiresPython, interpreter.version))
      selected.set(wheel.name, { filename, sha256 });
  }
  return [...selected.values()];
}
