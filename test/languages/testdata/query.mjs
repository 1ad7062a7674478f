// Runs the statements on standard input in autocommit mode, and prints the SQLSTATE of each, or "" if it succeeded.
import fs from 'node:fs'
import pg from 'pg'

const native = ({ text, bytes, json, list }) =>
  text ?? (bytes === undefined ? undefined : Buffer.from(bytes, 'base64')) ?? (json && JSON.parse(json)) ?? list?.map(native) ?? null

const db = new pg.Client(process.env.DATABASE_URL)
await db.connect()
const codes = []
for (const { sql, arguments: values } of JSON.parse(fs.readFileSync(0))) {
  codes.push(await db.query(sql, values.map(native)).then(() => '', error => error.code))
}
await db.end()
console.log(JSON.stringify(codes))
