import PQueue from "p-queue";

/** A model that is in a device's memory only while it is wanted. */
export interface Resident {
  readonly bytes: number;
  readonly isLoaded: boolean;
  /** Whether any run waits for it to load. */
  readonly isWanted: boolean;
  /** When it was last used, by `DeviceMemory.tick`. Infinite while a run is using it. */
  readonly lastUse: number;
  /** Resolves when no run waits for it. */
  whenUnwanted(): Promise<void>;
  /** Waits for its runs, and then frees its memory, unless nobody waits for `other` any more. */
  giveWayTo(other: Resident): Promise<void>;
}

/** One device's memory, which several models take turns in. They are loaded in the order in which they were asked for. */
export class DeviceMemory {
  readonly #capacityBytes: number;
  readonly #residents: Set<Resident> = new Set();
  readonly #loads: PQueue = new PQueue({ concurrency: 1 });
  #clock: number = 0;

  constructor(capacityBytes: number) {
    this.#capacityBytes = capacityBytes;
  }

  tick(): number {
    this.#clock += 1;
    return this.#clock;
  }

  /** Unloads the idlest others until there is room, and calls `load`. It does neither once no run is waiting. */
  async admit(resident: Resident, load: () => Promise<void>): Promise<void> {
    this.#residents.add(resident);
    await this.#loads.add(async () => {
      for (
        let idlest = this.#findObstacle(resident);
        idlest && resident.isWanted;
        idlest = this.#findObstacle(resident)
      )
        await idlest.giveWayTo(resident);
      if (resident.isWanted) await load();
    });
  }

  /** Undefined if there is room. Each model has been planned to fit by itself. */
  #findObstacle(wanted: Resident): Resident | undefined {
    const others = [...this.#residents].filter((each) => each !== wanted && each.isLoaded);
    const neededBytes = others.reduce((sum, { bytes }) => sum + bytes, wanted.bytes);
    if (neededBytes <= this.#capacityBytes) return undefined;
    return others.find((each) => others.every((other) => each.lastUse <= other.lastUse));
  }
}
