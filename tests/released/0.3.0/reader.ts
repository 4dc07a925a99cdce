import { readFileSync } from "node:fs";
import { DynamoDBClient } from "@aws-sdk/client-dynamodb";
import { DynamoDBDocumentClient, GetCommand } from "@aws-sdk/lib-dynamodb";

type Held = {
  price_id: string;
  product_id: string;
  lookup_key?: string | null;
  new_lookup_key?: string | null;
  quantity?: number | null;
};
type Row = {
  format: number;
  active: boolean;
  subscriptions: { status: string; customer_id: string; items: Held[] }[];
  purchases?: Held[];
  features?: string[] | null;
  customer_id?: string | null;
};

const catalog = JSON.parse(readFileSync(process.env.BILLHOOK_CATALOG!, "utf8").trim());
const PLANS = new Map(Object.entries<string | string[]>(catalog.plans ?? {})
  .map(([plan, names]) => [plan.trim(), [names].flat().map((name) => name.trim())]));
const db = DynamoDBDocumentClient.from(new DynamoDBClient({}));

export async function access(userId: string, account = "-") {
  const answer = await db.send(new GetCommand({
    TableName: process.env.BILLHOOK_TABLE,
    Key: { pk: `user#${account}#${userId.trim()}`, sk: "-" },
    ConsistentRead: true,
  }));
  const row = answer.Item as Row | undefined;
  if (row && row.format !== 1) throw new Error(`Unknown billhook row format ${row.format}`);

  const all = (row?.subscriptions ?? [])
    .filter((each) => ["trialing", "active", "past_due"].includes(each.status))
    .flatMap((each) => each.items)
    .concat(row?.purchases ?? []);
  const means = (plan: string) => (name?: string | null) =>
    !!name && [plan, ...(PLANS.get(plan) ?? [])].includes(name);
  const held = (plan: string) => all.filter((each) =>
    [each.price_id, each.product_id, each.lookup_key, each.new_lookup_key].some(means(plan)));

  return {
    active: row?.active ?? false,
    customerId: row?.customer_id ?? row?.subscriptions.at(-1)?.customer_id ?? null,
    has: (plan: string) => held(plan).length > 0 || (row?.features ?? []).some(means(plan)),
    quantity: (plan: string) => held(plan).reduce((sum, each) => sum + (each.quantity ?? 0), 0),
  };
}
