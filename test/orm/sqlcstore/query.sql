-- name: OpenAccount :exec
insert into accounts (id, balance) values ($1, 0) on conflict do nothing;

-- name: AddEntry :one
insert into entries (account_id, reference, amount, tags, details, note, created_at)
values ($1, $2, $3, $4, $5, $6, $7)
returning *;

-- name: ChangeBalance :one
update accounts set balance = balance + @amount where id = @id returning balance;
