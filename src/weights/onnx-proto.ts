/** The part of the ONNX file format that we read and write. Field numbers are those of onnx.proto. */
import protobuf from "protobufjs";

const SCHEMA: string = `syntax = "proto2";
  message Model { optional int64 irVersion = 1; optional Graph graph = 7; repeated Opset opsets = 8; }
  message Opset { optional string domain = 1; optional int64 version = 2; }
  message Graph {
    repeated Node nodes = 1; optional string name = 2; repeated Tensor initializers = 5;
    repeated Value inputs = 11; repeated Value outputs = 12;
  }
  message Node {
    repeated string inputs = 1; repeated string outputs = 2; optional string name = 3; optional string op = 4;
    repeated Attribute attributes = 5; optional string domain = 7;
  }
  message Attribute {
    optional string name = 1; optional float f = 2; optional int64 i = 3; optional bytes s = 4; optional Tensor t = 5;
    repeated int64 ints = 8; optional int32 type = 20;
  }
  message Tensor {
    repeated int64 dims = 1; optional int32 type = 2; optional string name = 8; optional bytes raw = 9;
    repeated Entry external = 13; optional int32 location = 14;
  }
  message Entry { optional string key = 1; optional string value = 2; }
  message Value { optional string name = 1; optional Type type = 2; }
  message Type { optional TensorType tensor = 1; }
  message TensorType { optional int32 element = 1; optional Shape shape = 2; }
  message Shape { repeated Dimension dims = 1; }
  message Dimension { optional int64 size = 1; optional string symbol = 2; }
  message SealedModel {
    optional int64 irVersion = 1; optional SealedGraph graph = 7; repeated Opset opsets = 8; repeated bytes functions = 25;
  }
  message SealedGraph {
    repeated SealedNode nodes = 1; optional string name = 2; repeated bytes initializers = 5;
    repeated Value inputs = 11; repeated Value outputs = 12; repeated Value inner = 13;
  }
  message SealedNode {
    repeated string inputs = 1; repeated string outputs = 2; optional string name = 3; optional string op = 4;
    repeated bytes attributes = 5; optional string domain = 7;
  }`;

const TYPES: protobuf.Root = protobuf.parse(SCHEMA).root;

/** The C API numbers element types the same way. */
export const ELEMENT = { float32: 1, uint8: 2, int8: 3, int32: 6, int64: 7, float16: 10, bfloat16: 16 } as const;
export const ATTRIBUTE = { float: 1, int: 2, text: 3, graph: 5, ints: 7 } as const;
export const EXTERNAL_LOCATION: number = 1;

export interface OnnxAttribute {
  name: string;
  type: number;
  f?: number;
  i?: number;
  s?: Uint8Array;
  ints?: number[];
}

export interface OnnxNode {
  name?: string;
  op: string;
  domain?: string;
  inputs: string[];
  outputs: string[];
  attributes: OnnxAttribute[];
}

export interface OnnxTensor {
  name: string;
  type: number;
  dims: number[];
  raw?: Uint8Array;
  external: { key: string; value: string }[];
  location?: number;
}

export interface OnnxValue {
  name: string;
  type?: { tensor?: { element: number; shape?: { dims: { size?: number; symbol?: string }[] } } };
}

export interface OnnxGraph {
  name: string;
  nodes: OnnxNode[];
  initializers: OnnxTensor[];
  inputs: OnnxValue[];
  outputs: OnnxValue[];
}

export interface OnnxModel {
  irVersion?: number;
  opsets: { domain?: string; version: number }[];
  graph?: OnnxGraph;
}

export interface SealedNode extends Omit<OnnxNode, "attributes"> {
  attributes: Uint8Array[];
}

/** A model whose attributes and tensors are still bytes, and so have every field that this schema lacks. */
export interface SealedModel extends Omit<OnnxModel, "graph"> {
  graph: Omit<OnnxGraph, "nodes" | "initializers"> & {
    nodes: SealedNode[];
    initializers: Uint8Array[];
    /** The types of values between nodes. */
    inner: OnnxValue[];
  };
}

interface Messages {
  Model: OnnxModel;
  SealedModel: SealedModel;
  Attribute: OnnxAttribute;
  Tensor: OnnxTensor;
}

export function decodeMessage<Name extends keyof Messages>(name: Name, bytes: Uint8Array): Messages[Name] {
  const type = TYPES.lookupType(name);
  return type.toObject(type.decode(bytes), { longs: Number, arrays: true }) as Messages[Name];
}

export function encodeMessage<Name extends keyof Messages>(name: Name, message: Messages[Name]): Uint8Array {
  const type = TYPES.lookupType(name);
  return type.encode(type.fromObject(message)).finish();
}

export const decodeOnnx = (bytes: Uint8Array): OnnxModel => decodeMessage("Model", bytes);
export const encodeOnnx = (model: OnnxModel): Uint8Array => encodeMessage("Model", model);
