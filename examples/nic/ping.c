/* One NIC sends another a greeting, and gets it back by a write with an immediate value.
 *
 * Simulated:    Cluster(2).run_c("examples/nic/ping.c"), in Python
 * On two cards: cc -DON_CARDS -Iout/nic ping.c out/nic/lightpace_verbs*.c
 *               ./a.out /dev/mqnic0 /mnt/huge/mqnic0 /dev/mqnic1 /mnt/huge/mqnic1
 *               with two huge pages reserved there, as in docs/gateware/corundum-nic.md
 */
#include <stdio.h>
#include <string.h>

#include "lightpace_verbs.h"

#define REQUIRE(condition) \
    if (!(condition)) return fprintf(stderr, "line %d: %s failed\n", __LINE__, #condition), 1

enum { BYTES = 10000 };

struct end {
    struct lp_device *device;
    struct lp_cq *cq;
    struct lp_qp *qp;
    struct lp_mr *mr;
    char *buffer;
};

static int set_up(struct end *end, const struct lp_platform *nic, unsigned host) {
    REQUIRE(end->device = lp_open(nic));
    lp_set_address(end->device, 0x020000000001 + host, 0xC0000201 + host);
    REQUIRE(end->buffer = lp_alloc(end->device, 2 * BYTES));
    unsigned access = LP_ACCESS_LOCAL_WRITE | LP_ACCESS_REMOTE_WRITE;
    REQUIRE(end->mr = lp_reg_mr(end->device, end->buffer, 2 * BYTES, access, 0));
    REQUIRE(end->cq = lp_create_cq(end->device, 16));
    struct lp_qp_init_attr attr = {.send_cq = end->cq, .recv_cq = end->cq, .max_send_wr = 4, .max_recv_wr = 4};
    REQUIRE(end->qp = lp_create_qp(end->device, &attr));
    struct lp_wr receive = {.wr_id = 1, .addr = end->buffer, .length = BYTES, .lkey = end->mr->key};
    REQUIRE(!lp_post_recv(end->qp, &receive, NULL));
    return 0;
}

int lp_main(const struct lp_platform *nics, int count) {
    struct end a, b;
    struct lp_wc wc;
    REQUIRE(count >= 2 && !set_up(&a, &nics[0], 0) && !set_up(&b, &nics[1], 1));
    REQUIRE(!lp_connect_qp(a.qp, lp_qp_address(b.qp), 16));
    REQUIRE(!lp_connect_qp(b.qp, lp_qp_address(a.qp), 16));

    for (int n = 0; n < BYTES; n++) a.buffer[n] = "hello, "[n % 7];
    struct lp_wr send = {.addr = a.buffer, .length = BYTES, .lkey = a.mr->key, .opcode = LP_SEND, .unsignaled = 1};
    REQUIRE(!lp_post_send(a.qp, &send, NULL));
    REQUIRE(lp_wait_cq(b.cq, 1, &wc, 1e-3) && wc.status == LP_OK && wc.byte_len == BYTES);

    struct lp_wr write = {.wr_id = 2, .addr = b.buffer, .length = BYTES, .lkey = b.mr->key,
                          .opcode = LP_WRITE_WITH_IMMEDIATE, .imm_data = 42,
                          .remote_addr = a.mr->bus_address + BYTES, .rkey = a.mr->key};
    REQUIRE(!lp_post_send(b.qp, &write, NULL));
    REQUIRE(lp_wait_cq(a.cq, 1, &wc, 1e-3) && wc.status == LP_OK && wc.wr_id == 1);
    REQUIRE(!memcmp(a.buffer, a.buffer + BYTES, BYTES));
    printf("%u bytes came back, with the immediate value %u\n", wc.byte_len, wc.imm_data);
    REQUIRE(lp_wait_cq(b.cq, 1, &wc, 1e-3) && wc.status == LP_OK && wc.wr_id == 2);
    return lp_close(a.device) || lp_close(b.device);
}

#ifdef ON_CARDS
int main(int count, char **paths) {
    struct lp_platform nics[2];
    REQUIRE(count == 5 && !lp_map_card(&nics[0], paths[1], paths[2]) && !lp_map_card(&nics[1], paths[3], paths[4]));
    return lp_main(nics, 2);
}
#endif
