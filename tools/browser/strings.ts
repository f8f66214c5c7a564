/** The wording that gpt-oss knows, from the reference browser of openai/gpt-oss (Apache-2.0). */

export const INVALID_ARGUMENTS: string = '{"error": "Invalid function arguments"}';
export const NO_PAGES: string = "No pages to access!";
export const FIND_IN_FIND: string = "Cannot run `find` on search results page or find results page";
export const SEARCH_HEADING: string = "# Search Results";

export const unknownFunction = (name: string): string => `{"error": ${JSON.stringify(`Unknown function: ${name}`)}}`;
export const invalidLink = (id: number): string => `Invalid link id \`${id}\`.`;
export const invalidCursor = (cursor: number, last: number): string =>
  `Cursor \`${cursor}\` is out of range. Available cursor indices: [0 - ${last}].`;
export const invalidLocation = (line: number, last: number): string =>
  `Invalid location parameter: \`${line}\`. Cannot exceed page maximum of ${last}.`;
export const fetchFailed = (url: string, cause: string): string => `Error fetching URL \`${url}\`: ${cause}`;
export const searchFailed = (query: string, cause: string): string => `Error during search for \`${query}\`: ${cause}`;

export const urlHeader = (url: string): string => `\nURL: ${url}`;
export const scrollbar = (first: number, last: number, end: number): string =>
  `**viewing lines [${first} - ${last}] of ${end}**`;
export const findTitle = (pattern: string, title: string): string =>
  `Find results for text: \`${pattern}\` in \`${title}\``;
export const matchHeading = (id: number, line: number): string => `# 【${id}†match at L${line}】`;
export const noMatches = (pattern: string): string => `No \`find\` results for pattern: \`${pattern}\``;
