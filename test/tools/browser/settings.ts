export const SETTINGS = {
  search: null,
  folder: null,
  indexPath: "unused.sqlite",
  searchUrl: null,
  searchKey: null,
  web: true,
  allowDomains: [],
  denyDomains: [],
  allowAddresses: ["127.0.0.1"],
  timeoutSeconds: 60,
  pageMb: 10,
  redirects: 3,
};
