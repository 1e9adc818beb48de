/* Signing many documents on threads that last for one call, so that a fork finds none. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#define MAX_THREADS 64
/* Work is counted in characters of text, of which a core signs some 300 in a microsecond. */
#define WORK_PER_THREAD 150000
#define WORK_PER_CLAIM 20000

typedef struct {
    Document document;
    /* If one of these is set, the document's hashes are still to be read from it. */
    PyObject *container;
    Py_buffer *array;
    bool done;
} Task;

typedef struct {
    const Spec *spec;
    Step *step;
    Task *tasks;
    size_t count, claim;
    atomic_size_t next;
} Batch;

static size_t work_of(const Spec *spec, const Document *document) {
    size_t each = document->character_size && spec->unit == UNIT_WORD ? 1 : 4;
    return (document->length * each + spec->slots) * (spec->weighted ? 8 : 1);
}

static bool run_task(const Spec *spec, Step *step, Scratch *scratch, Task *task) {
    Document *document = &task->document;
    return document->length <= MAX_FEATURES &&
           (!task->container || read_container(spec, scratch, task->container, document)) &&
           (!task->array || read_array(spec, scratch, task->array, document)) &&
           step(spec, scratch, document);
}

/* Tasks are claimed in order, so after a failure all earlier ones are still finished. */
static void *run_claimed(void *argument) {
    Batch *batch = argument;
    Task *tasks = batch->tasks;
    Scratch scratch = {0};
    for (size_t first; (first = atomic_fetch_add(&batch->next, batch->claim)) < batch->count;)
        for (size_t i = first; i < first + batch->claim && i < batch->count; i++)
            if (!(tasks[i].done = run_task(batch->spec, batch->step, &scratch, tasks + i))) {
                atomic_store(&batch->next, batch->count);
                break;
            }
    free_scratch(&scratch);
    return NULL;
}

/* A thread that cannot be started leaves its share to the others. */
static void run_on_threads(Batch *batch, size_t thread_count) {
    pthread_t threads[MAX_THREADS];
    size_t started = 0;
    /* Signals must go to Python's threads, whose waits they interrupt. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (started + 1 < thread_count && started < MAX_THREADS &&
           !pthread_create(threads + started, NULL, run_claimed, batch))
        started++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    run_claimed(batch);
    while (started) pthread_join(threads[--started], NULL);
}

static void run_tasks(const Spec *spec, Step *step, Task *tasks, size_t count, size_t workers) {
    size_t work = 1;
    bool has_containers = false;
    for (size_t i = 0; i < count; i++) {
        /* From here on no Python code runs, so the length stays true. */
        if (tasks[i].container) tasks[i].document.length = PyObject_Length(tasks[i].container);
        has_containers |= tasks[i].container != NULL;
        work += work_of(spec, &tasks[i].document);
    }
    Batch batch = {spec, step, tasks, count, 1 + count * WORK_PER_CLAIM / work, 0};
    size_t threads = work / WORK_PER_THREAD;
    /* Small jobs keep the GIL: beside a busy thread, getting it back takes 5 ms. */
    if (threads < 2) {
        run_claimed(&batch);
        return;
    }
    if (threads > workers) threads = workers;
    /* Holding the GIL is what keeps containers from changing under the threads. */
    PyThreadState *state = has_containers ? NULL : PyEval_SaveThread();
    run_on_threads(&batch, threads < count ? threads : count);
    if (state) PyEval_RestoreThread(state);
}
