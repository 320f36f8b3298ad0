# Every parameter, at its default. Copy this file, and launch with params_file:=YOUR_COPY.
/**:
  ros__parameters:
    # These two can be changed while the node runs.
    model: leaf
    enabled: true

    autostart: true # false leaves configuring and activating to a lifecycle manager
    threads: 0 # for the network; 0 takes half the cores, up to four

    image_topic: /camera/image_raw
    bit_depth: 0 # how many bits a 16-bit image really uses; 0 if all
    source: "" # in place of image_topic: a file, folder, bag, camera number, csi://0, stream URL, or demo
    frame_id: camera # for the headers of frames from `source`
    # From the GPS antenna (or the odometry's base) to what the camera sees. Right is negative.
    offset_forward_m: 0.0
    offset_left_m: 0.0
    # Either of these two gives areas in square centimetres.
    distance_m: 0.0 # from the camera to the leaves
    depth_topic: "" # a depth image that is aligned with the frames
    camera_info_topic: "" # by default, camera_info beside image_topic

    # Several cameras, such as "left,right". Each has its own of the above: left.image_topic.
    cameras: ""

    gps_topic: /fix # "" for none
    odom_topic: /odom # for where there is no fix; "" for none

    # Which of a camera's results are recorded. ROS topics get them all.
    every_m: 0.5
    every_s: 1.0
    masks: true
    pictures: true # a small photo with the worst and the most doubtful results
    keep_frames: 200 # doubtful frames, for `kanedge fetch`

    robot_id: "" # in quotes; by default the host's name and a digest of its hardware
    outbox_dir: "" # by default in the user's state folder
    outbox_mb: 512.0

    mqtt_url: "" # mqtt://HOST:1883 or mqtts://USER@HOST:8883
    mqtt_prefix: kanedge
    mqtt_ca_file: ""
    mqtt_password_file: ""
    budget_mb_per_hour: 0.0 # 0 for no limit
    remote_control: false # true accepts `kanedge deploy` and `kanedge fetch`
