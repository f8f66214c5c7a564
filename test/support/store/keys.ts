/** A new key's secret. */
export const keyFor = async (services, name, { admin = false, ...limits } = {}) =>
  (await services.keys.create({ name, admin }, limits, new Date(0))).secret;

/** The options that make one call of the `openai` client with this secret. */
export const as = (secret) => ({ headers: { authorization: `Bearer ${secret}` } });
