// Places an order once, however often it is asked to: node orders.mjs MESSAGE_ID ORDER_JSON
import pg from 'pg'

async function placeOrder(db, messageId, order) {
  const { rows: [claim] } = await db.query(
    `select * from oncepost.claim('orders', $1, $2::jsonb, key => $3)`, [messageId, order, order.id])
  if (!claim.is_new) return JSON.parse(claim.result)

  const result = { order: order.id, accepted: order.total > 0 }
  if (result.accepted) {
    await db.query('insert into orders (id, total) values ($1, $2)', [order.id, order.total])
    await db.query(`select oncepost.enqueue('orders', 'OrderPlaced', $1, $2)`, [order.id, order])
    await db.query(`select oncepost.enqueue_effect('charge', $1)`, [order])
  }
  await db.query('select oncepost.set_result($1, refused => $2)', [result, !result.accepted])
  return result
}

async function transact(pool, work) {
  const db = await pool.connect()
  let unknown = false
  const watch = notice => { unknown ||= notice.routine === 'SyncRepWaitForLSN' }
  db.on('notice', watch)
  try {
    await db.query('begin')
    const result = await work(db)
    await db.query('commit')
    if (unknown) throw new Error('the standby may lack this commit; try the same message ID again')
    return result
  } catch (error) {
    await db.query('rollback')
    throw error
  } finally {
    db.off('notice', watch).release()
  }
}

const [messageId, order] = process.argv.slice(2)
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL })
try {
  console.log(JSON.stringify(await transact(pool, db => placeOrder(db, messageId, JSON.parse(order)))))
} catch (error) {
  if (error.code !== 'OP001') throw error
  console.log('conflict')
} finally {
  await pool.end()
}
