/** Makes these the process's only variables, and returns the way back. */
export function setVariables(variables) {
  const before = { ...process.env };
  for (const name of Object.keys(before)) if (variables[name] === undefined) delete process.env[name];
  for (const [name, value] of Object.entries(variables)) if (value !== undefined) process.env[name] = value;
  return () => void setVariables(before);
}
