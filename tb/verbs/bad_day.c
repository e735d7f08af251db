/* The C library's refusals, error completions, interrupts and reuse, on one NIC joined to itself. */
#include <errno.h>
#include <stdio.h>

#include "lightpace_verbs.h"

#define REQUIRE(condition) \
    if (!(condition)) return fprintf(stderr, "line %d: %s failed\n", __LINE__, #condition), 1

int lp_main(const struct lp_platform *nics, int count) {
    struct lp_device *device = lp_open(&nics[count - 1]);
    struct lp_wc wc[4];
    uint32_t last = 1 << 16;
    char *bytes = lp_alloc(device, 256);
    REQUIRE(!lp_alloc(device, (size_t)-1) && errno == ENOMEM);
    REQUIRE(!lp_reg_mr(device, wc, sizeof wc, 0, 0) && errno == EFAULT);
    REQUIRE(!lp_create_cq(device, 1 << 14) && errno == EINVAL);
    struct lp_mr *mr = lp_reg_mr(device, bytes, 256, LP_ACCESS_REMOTE_WRITE, 0);
    struct lp_cq *cq = lp_create_cq(device, 7);
    struct lp_qp_init_attr attr = {cq, cq, 2, 2, 0};

    for (int life = 0; life < 3; life++) {
        struct lp_qp *qp = lp_create_qp(device, &attr);
        REQUIRE(qp && lp_qp_address(qp)->incarnation != last);
        last = lp_qp_address(qp)->incarnation;
        REQUIRE(!lp_connect_qp(qp, lp_qp_address(qp), 8));
        REQUIRE(lp_connect_qp(qp, lp_qp_address(qp), 8) == EISCONN);
        REQUIRE(!lp_modify_cq(cq, 2, 1e-3) && lp_modify_cq(cq, 2, 1.0) == EINVAL);
        lp_req_notify_cq(cq);

        const struct lp_wr *bad = NULL;
        struct lp_wr wr[3];
        for (int n = 0; n < 3; n++)
            wr[n] = (struct lp_wr){n, n < 2 ? &wr[n + 1] : NULL, bytes + 249 * n, 8, mr->key, LP_WRITE,
                                   0, 0, mr->key, mr->bus_address + 128};
        bytes[0] = (char)(life + 1);
        REQUIRE(lp_post_send(qp, wr, &bad) == ENOMEM && bad == &wr[2]);
        REQUIRE(lp_dereg_mr(device, mr) == EBUSY && lp_destroy_cq(cq) == EBUSY);
        for (int looks = 0; lp_get_cq_event(device) != cq; looks++) REQUIRE(looks < 1000);
        REQUIRE(lp_poll_cq(cq, 4, wc) == 2 && bytes[128] == life + 1);
        REQUIRE(wc[0].status == LP_OK && wc[1].status == LP_BAD_RANGE && wc[1].wr_id == 1);

        wr[2].addr = bytes; /* the region takes no receives */
        REQUIRE(!lp_post_recv(qp, &wr[2], NULL) && lp_wait_cq(cq, 1, wc, 1e-3) && wc->status == LP_BAD_KEY);
        REQUIRE(!lp_post_recv(qp, &wr[2], NULL) && !lp_destroy_qp(qp)); /* its flush must not show */
    }
    REQUIRE(!lp_poll_cq(cq, 4, wc));

    for (unsigned sends = 4; sends <= 64; sends *= 16) { /* unsignaled ones fill the ring, or the queue */
        struct lp_qp *qp = lp_create_qp(device, &(struct lp_qp_init_attr){cq, cq, sends, 0, 0});
        REQUIRE(qp && !lp_connect_qp(qp, lp_qp_address(qp), 8));
        for (int n = 0; n < 20; n++) {
            struct lp_wr wr = {n, NULL, bytes, 1, mr->key, LP_WRITE, n < 19, 0, mr->key, mr->bus_address + 128};
            for (int looks = 0; lp_post_send(qp, &wr, NULL); looks++)
                REQUIRE(looks < 100 && !lp_wait_cq(cq, 1, wc, 1e-6));
        }
        REQUIRE(lp_wait_cq(cq, 1, wc, 1e-3) && wc->wr_id == 19 && wc->status == LP_OK && !lp_destroy_qp(qp));
    }
    return lp_close(device);
}
