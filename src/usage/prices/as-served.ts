/** A provider says only in its reply which model and service tier it used. */
import type { Logger } from "pino";
import { errorMessage } from "../../errors.ts";
import { areOtherModels, toBilledName, toUndatedKey } from "../../model-names.ts";
import type { Price } from "../cost.ts";
import type { UpstreamOrigin } from "../counts.ts";
import type { PriceBook } from "./price-book.ts";

const STANDARD_SERVICES: readonly string[] = ["default", "standard", "auto", "on_demand"];
const MAX_WARNINGS: number = 100;

export interface BilledModel {
  readonly model: string;
  readonly price: Price | undefined;
}

export class AsServed {
  readonly #book: PriceBook;
  readonly #log: Pick<Logger, "warn">;
  readonly #warned: Set<string> = new Set();

  constructor(book: PriceBook, log: Pick<Logger, "warn">) {
    this.#book = book;
    this.#log = log;
  }

  /** The model that was asked for, unless the reply names one that is plainly another, or has a price of its own. */
  findBilledModel(asked: BilledModel, origin: UpstreamOrigin | undefined, time: string): BilledModel {
    const billed = origin?.model === undefined ? asked : this.#findOther(asked, toBilledName(origin.model), time);
    const service = origin?.serviceTier?.toLowerCase() ?? "default";
    const hasRates =
      STANDARD_SERVICES.includes(service) || billed.price?.tiers?.some((it) => it.serviceTier === service);
    if (billed.price !== undefined && !hasRates)
      this.#warnOnce(
        `${billed.model} has no rates for the service tier "${service}", which is billed at the standard ones`,
      );
    return billed;
  }

  #findOther(asked: BilledModel, model: string, time: string): BilledModel {
    if (toUndatedKey(model) === toUndatedKey(asked.model)) return asked;
    let price: Price | undefined;
    try {
      price = this.#book(model, time);
    } catch (error) {
      // The round has been served, and must be entered whatever the file says.
      this.#warnOnce(errorMessage(error));
    }
    const hasOwnPrice =
      price !== undefined && (price.input !== asked.price?.input || price.output !== asked.price.output);
    if (!hasOwnPrice && !areOtherModels(asked.model, model)) return asked;
    this.#warnOnce(
      `The provider answered a request for ${asked.model} with ${model}, and such rounds are billed as that`,
    );
    return { model, price };
  }

  #warnOnce(warning: string): void {
    if (this.#warned.has(warning) || this.#warned.size === MAX_WARNINGS) return;
    this.#warned.add(warning);
    this.#log.warn(warning);
  }
}
