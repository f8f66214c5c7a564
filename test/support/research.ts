import { copyOfFixtures, toolWith } from "../tools/browser/support.ts";

export const browses = (name, input) =>
  `<|channel|>analysis to=browser.${name} <|constrain|>json<|message|>${JSON.stringify(input)}<|call|>`;

export const folderBrowser = () => toolWith({ search: "folder", folder: copyOfFixtures(), web: false });
