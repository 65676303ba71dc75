// What the server put in the page.

interface Session {
  version: string;
  readOnly: boolean;
  stream: boolean;
  clusters: string[];
  extensions: { slug: string; title: string; titles: Record<string, string> }[];
}

export const session: Session = JSON.parse(document.body.dataset.session ?? "{}");
