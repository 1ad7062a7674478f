-- The receipts that the release of schema version 1 stored for earlierRequests. They must not change.
with stored (message_id, payload_hash, result) as (values
    ('case duplicates', '\x9405d5a747509423d3b65cf94ac8701e5afea8809e75d2c5bb392125ea07a707', 'oncepost-http/1 201\015\012Authorization: Bearer hidden\015\012Content-Type: application/json\015\012Location: /orders/a596872c-239e-4720-8221-db921e323005\015\012\015\012{"id":"a596872c-239e-4720-8221-db921e323005"}'),
    ('chosen', '\x0a3a910b97b81f512b1d0884e47762759fbc6f70cb1d0630ffe8f0296b12b57c', 'oncepost-http/1 201\015\012Authorization: Bearer hidden\015\012Content-Type: application/json\015\012Location: /orders/2151b75c-9cd4-4cc6-ad8e-32c066acd8da\015\012\015\012{"id":"2151b75c-9cd4-4cc6-ad8e-32c066acd8da"}'),
    ('form', '\x6595a721bd0bae8a2da69d050729acdf779ab9376641c081863f10154e1322f9', 'oncepost-http/1 201\015\012Authorization: Bearer hidden\015\012Content-Type: application/json\015\012Location: /orders/d3915520-6bfc-4211-96e5-a7323ee53fdd\015\012\015\012{"id":"d3915520-6bfc-4211-96e5-a7323ee53fdd"}'),
    ('gzip', '\x30b464cd7e1839deae2aaeb0301fc954ec29c69c2794b27eb6c5dafd862cd059', 'oncepost-http/1 201\015\012Authorization: Bearer hidden\015\012Content-Type: application/json\015\012Location: /orders/494b13dc-4b68-4846-999a-f6dbb36642be\015\012\015\012{"id":"494b13dc-4b68-4846-999a-f6dbb36642be"}'),
    ('json', '\x253ecb201ebafda0a2c243371c28c4e1ad2bfb03ef96d722213ffdf66ac95b1b', 'oncepost-http/1 201\015\012Authorization: Bearer hidden\015\012Content-Type: application/json\015\012Location: /orders/86c479d1-ee2c-44f0-b647-6b3f5eed8a01\015\012\015\012{"id":"86c479d1-ee2c-44f0-b647-6b3f5eed8a01"}'),
    ('mixed case', '\xbb0216194a1299f98c351b1d3b29ea961e67f8fee3c1c52a08f1c6d0bf1ebf79', 'oncepost-http/1 201\015\012Authorization: Bearer hidden\015\012Content-Type: application/json\015\012Location: /orders/ccca825e-2267-4b97-a63b-8b7321d0b3d4\015\012\015\012{"id":"ccca825e-2267-4b97-a63b-8b7321d0b3d4"}'),
    ('multipart', '\x79232e5ac394c064c4704b97b709d615e445f2e634e2aaf9196621938efbb100', 'oncepost-http/1 201\015\012Authorization: Bearer hidden\015\012Content-Type: application/json\015\012Location: /orders/1926be98-a10b-432f-969f-d2c4c27fe3f0\015\012\015\012{"id":"1926be98-a10b-432f-969f-d2c4c27fe3f0"}'),
    ('none chosen', '\xc93dce8973392af97ce4f3ca5a4524d24c8d89d3d5eecbc4f569a3b680f289bc', 'oncepost-http/1 201\015\012Authorization: Bearer hidden\015\012Content-Type: application/json\015\012Location: /orders/770b9852-05f0-49f9-9288-857bb6f46575\015\012\015\012{"id":"770b9852-05f0-49f9-9288-857bb6f46575"}'),
    ('other case', '\xc93dce8973392af97ce4f3ca5a4524d24c8d89d3d5eecbc4f569a3b680f289bc', 'oncepost-http/1 201\015\012Authorization: Bearer hidden\015\012Content-Type: application/json\015\012Location: /orders/a09da9ad-79a2-41d2-aacd-3806e3d30d17\015\012\015\012{"id":"a09da9ad-79a2-41d2-aacd-3806e3d30d17"}'),
    ('own fields', '\x1c28c4ac910261dfb7097f5b01f9fb0e999cf0f942f7d4907d53fa79c3d07cb1', '{}'),
    ('own gzip', '\xc9a9c298041929ae6b5a38f183c141baedeb4d873abba0f3bf9ce9be351d73e3', '{}'),
    ('own parsed form', '\xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855', '{}'),
    ('parsed form', '\x46b4b21c329bdc4ec2e5c744d8f9cffb139644b53354d53bb6d2b0d1ba3a1532', 'oncepost-http/1 201\015\012Authorization: Bearer hidden\015\012Content-Type: application/json\015\012Location: /orders/ac7a183c-33f4-4d4d-b4c6-e330be2434dd\015\012\015\012{"id":"ac7a183c-33f4-4d4d-b4c6-e330be2434dd"}'),
    ('parsed multipart', '\x46b4b21c329bdc4ec2e5c744d8f9cffb139644b53354d53bb6d2b0d1ba3a1532', 'oncepost-http/1 201\015\012Authorization: Bearer hidden\015\012Content-Type: application/json\015\012Location: /orders/dcbfe395-b771-463a-958c-cdf76a9b6eb9\015\012\015\012{"id":"dcbfe395-b771-463a-958c-cdf76a9b6eb9"}')),
numbered as (select nextval('oncepost.inbox_batch_id') as batch, * from stored),
batches as (
    insert into oncepost.inbox_batch (id, consumer, refused, results)
    select batch, 'shop', '{f}', array[result::bytea] from numbered)
insert into oncepost.consumer_inbox (batch, slot, consumer, tenant, message_id, payload_hash)
select batch, 1, 'shop', 'a', message_id, payload_hash::bytea from numbered;
