/** Wrong rotary tables give fluent output that is silently worse, so they are compared with the configuration. */
import { asBytes } from "../../../weights/convert/graph-builder.ts";
import { type Rope, rotaryRows, type Wave } from "../../../weights/convert/rotary.ts";
import { narrowFloats, widenHalves } from "../../../weights/float16.ts";
import { ELEMENT, type OnnxGraph, type OnnxNode, type OnnxTensor } from "../../../weights/onnx-proto.ts";
import { readTensor } from "../../../weights/read-graph.ts";
import type { StatedRope } from "../../../weights/stated-rope.ts";
import { ATTENTION } from "../plain/attention-inputs.ts";

/** Twice the rounding of a float16 between 1 and 2. */
const VALUE_TOLERANCE: number = 1e-3;
/** An angle is a position times a frequency of at most 1, whose last bits depend on how it was computed. */
const TOLERANCE_PER_POSITION: number = 5e-7;
/** Rows are sampled at positions that grow by this factor: about 200 rows of 131,072. */
const ROW_GROWTH: number = 1.05;

interface Table {
  readonly wave: Wave;
  readonly tensor: OnnxTensor;
  readonly rows: number;
  readonly pairs: number;
  readonly values: Float32Array;
}

export interface RotaryCheck {
  /** Each replaces the tensor of the same name. */
  readonly replacements: readonly OnnxTensor[];
  readonly warning?: string;
}

export async function checkRotaryTables(
  graphPath: string,
  graph: OnnxGraph,
  stated: StatedRope | undefined,
): Promise<RotaryCheck> {
  if (stated === undefined) return { replacements: [] };
  const { rope, source, isCertain } = stated;
  const tables = await readTables(graphPath, graph);
  if (tables.every((table) => matchesRope(table, rope))) return { replacements: [] };

  const fault = `The export's rotary tables do not match ${source}`;
  if (isCertain || tables.every((table) => hasBuilderFault(table, rope))) {
    return {
      replacements: tables.map((table) => recompute(table, rope)),
      warning: `${fault}, so correct ones are used in their place. Its files are unchanged.`,
    };
  }
  return {
    replacements: [],
    warning: `${fault}. They are used as they are, since this model may differ on purpose. If it does not, export it again.`,
  };
}

/** The names of the cosines and the sines that a node reads. */
function tableNames({ op, domain, inputs }: OnnxNode): string[] {
  if (op === "GroupQueryAttention") return inputs.slice(ATTENTION.cosines, ATTENTION.sines + 1);
  if (op !== "RotaryEmbedding") return [];
  return domain === "com.microsoft" ? inputs.slice(2, 4) : inputs.slice(1, 3);
}

/** Empty unless all layers share one pair of constant tables, which is all that a configuration describes. */
async function readTables(graphPath: string, graph: OnnxGraph): Promise<Table[]> {
  const names = [...new Set(graph.nodes.flatMap(tableNames).filter((name) => name !== ""))];
  if (names.length !== 2) return [];
  const tables: Table[] = [];
  for (const [index, wave] of (["cos", "sin"] as const).entries()) {
    const tensor = graph.initializers.find(({ name }) => name === names[index]);
    const isHalf = tensor?.type === ELEMENT.float16;
    if (tensor?.dims.length !== 2 || !(isHalf || tensor.type === ELEMENT.float32)) return [];
    const [rows, pairs] = tensor.dims as [number, number];
    const bytes = await readTensor(graphPath, tensor, rows * pairs * (isHalf ? 2 : 4));
    if (bytes === undefined) return [];
    const values = isHalf ? widenHalves(new Uint16Array(bytes)) : new Float32Array(bytes);
    tables.push({ wave, tensor, rows, pairs, values });
  }
  return tables;
}

function matchesRope({ wave, rows, pairs, values }: Table, rope: Rope): boolean {
  const computeRows = rotaryRows(wave, rope, 2 * pairs);
  for (let row = 0; row < rows; row = Math.floor(row * ROW_GROWTH) + 1) {
    const tolerance = VALUE_TOLERANCE + row * TOLERANCE_PER_POSITION;
    const isClose = (expected: number, pair: number): boolean =>
      Math.abs(expected - (values[row * pairs + pair] as number)) <= tolerance;
    if (!computeRows(row, 1).every(isClose)) return false;
  }
  return true;
}

/** Until April 2026, onnxruntime-genai's builder took the whole context for the length before scaling. */
function hasBuilderFault(table: Table, rope: Rope): boolean {
  if (rope.rope_type !== "yarn" && rope.rope_type !== "llama3") return false;
  return matchesRope(table, { ...rope, original_max_position_embeddings: table.rows });
}

function recompute({ wave, tensor, rows, pairs }: Table, rope: Rope): OnnxTensor {
  const floats = rotaryRows(wave, rope, 2 * pairs)(0, rows);
  const values = tensor.type === ELEMENT.float16 ? (narrowFloats(floats) as Uint16Array) : floats;
  return { name: tensor.name, type: tensor.type, dims: tensor.dims, raw: asBytes(values), external: [] };
}
