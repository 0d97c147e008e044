// The API's data, as the typed modules use it.

export interface Status {
  state: "running" | "done" | "cancelled" | "failed";
  complete: boolean;
  sources: string[];
}

/** A `LiveResult` or a `SavedResult`. Only the former has `post` and `download`. */
export interface Result {
  live: boolean;
  status: Status;
  get(path: "redirects", query: object): Promise<RedirectList>;
  get(path: "duplicates", query: object): Promise<{ total: number; rows: Duplicate[] }>;
  post(path: "redirects/decisions", body: object, query: object): Promise<RedirectList>;
  download(path: string, query: object): Promise<Headers>;
}

export interface Redirect {
  from: string;
  to: string | null;
  status: "sure" | "review" | "none" | "accepted" | "rejected";
  confidence: number | null;
  reason: string | null;
  alternatives: string[];
  targetListed: boolean | null;
}

export interface RedirectList {
  needsHosts?: boolean;
  counts: Record<string, number>;
  total: number;
  rows: Redirect[];
}

export interface ChangedItem {
  text: string;
  differs: boolean;
}

export interface Duplicate {
  side: "before" | "after";
  url: string;
  count: number;
  entries: { loc: string; sitemap: string | null }[];
}

export interface Decision {
  from: string;
  action: "accept" | "reject" | "reset";
  to?: string;
}
