/* The floor of a read fault: SIGSEGV and one mprotect, with no message. The pages are
 * every other one of a shared mapping, as in `shared-rank faults`. Prints the same
 * line as mpi_bench. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>

#include "batches.h"

enum { PAGE = 4096, FAULTS = 512, STRIDE = 2 * PAGE, BYTES = FAULTS * STRIDE };

static void allow(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)context;
    if (mprotect((void *)((uintptr_t)info->si_addr / PAGE * PAGE), PAGE, PROT_READ)) abort();
}

int main(void) {
    char *pages = mmap(NULL, BYTES, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct sigaction action = {.sa_sigaction = allow, .sa_flags = SA_SIGINFO};
    check(pages != MAP_FAILED && !sigaction(SIGSEGV, &action, NULL), "set up");
    double batch[BATCHES];
    for (int b = 0; b < BATCHES; b++) {
        check(!mprotect(pages, BYTES, PROT_NONE), "protect");
        double start = now();
        for (int at = 0; at < BYTES; at += STRIDE) (void)*(volatile char *)(pages + at);
        batch[b] = (now() - start) / FAULTS;
    }
    printf("bare-fault,1,%d,%.3f\n", PAGE, median(batch) * 1e6);
    return 0;
}
