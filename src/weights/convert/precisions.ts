/** Apart from the recipes, since every command reads the settings, and few need protobuf. */
export const PRECISIONS = ["mxfp4", "int4", "int8", "fp16", "fp32"] as const;
