// Calls the gateway with the console's session. A failure throws the problem's sentence.
export async function call(method, url, body, headers = {}) {
  const response = await fetch(url, { method, body, headers: { "X-Dure-Console": "1", ...headers } });
  const value = response.status === 204 ? null : await response.json();
  if (!response.ok) throw new Error(value.detail);
  return value;
}

export const post = (url, value) =>
  call("POST", url, JSON.stringify(value), { "Content-Type": "application/json" });

export const upload = (file) =>
  call("POST", `/v1/files?${new URLSearchParams({ name: file.name })}`, file);
