add_library(shmt_jobs STATIC job_queue.cpp worker_pool.cpp worker_process.cpp)
target_link_libraries(shmt_jobs PUBLIC shmt_loop)
