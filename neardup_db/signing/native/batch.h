/* Signing many documents on threads that last for one call, so that a fork finds none. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#define MAX_THREADS 64
/* Work is counted in characters of text, of which a core signs some 500 in a microsecond. */
#define WORK_PER_THREAD 200000
#define WORK_PER_CLAIM 20000

typedef struct {
    const Pipeline *pipeline;
    const Plan *plan;
    Document *documents;
    size_t count, claim;
    atomic_size_t next;
} Batch;

static size_t work_of(const Plan *plan, const Document *document) {
    size_t each = document->character_size && plan->unit == UNIT_WORD ? 1 : 4;
    return (document->length * each + plan->slots) * (plan->weighted ? 8 : 1);
}

static void *sign_claimed(void *argument) {
    Batch *batch = argument;
    Scratch scratch = {0};
    for (size_t first; (first = atomic_fetch_add(&batch->next, batch->claim)) < batch->count;)
        for (size_t i = first; i < first + batch->claim && i < batch->count; i++)
            batch->documents[i].failed = !batch->pipeline->sign(batch->plan, &scratch, batch->documents + i);
    free_scratch(&scratch);
    return NULL;
}

/* A thread that cannot be started leaves its share to the others. */
static void sign_on_threads(Batch *batch, size_t thread_count) {
    pthread_t threads[MAX_THREADS];
    size_t started = 0;
    /* Signals must go to Python's threads, whose waits they interrupt. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (started + 1 < thread_count && started < MAX_THREADS &&
           !pthread_create(threads + started, NULL, sign_claimed, batch))
        started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    sign_claimed(batch);
    while (started) pthread_join(threads[--started], NULL);
}

static void sign_batch(const Pipeline *pipeline, const Plan *plan, Document *documents, size_t count,
                       size_t workers) {
    size_t work = 1;
    for (size_t i = 0; i < count; i++) work += work_of(plan, documents + i);
    Batch batch = {pipeline, plan, documents, count, 1 + count * WORK_PER_CLAIM / work, 0};
    size_t threads = work / WORK_PER_THREAD;
    /* Small jobs keep the GIL: beside a busy thread, getting it back takes 5 ms. */
    if (threads < 2) {
        sign_claimed(&batch);
        return;
    }
    if (threads > workers) threads = workers;
    Py_BEGIN_ALLOW_THREADS
    sign_on_threads(&batch, threads < count ? threads : count);
    Py_END_ALLOW_THREADS
}
