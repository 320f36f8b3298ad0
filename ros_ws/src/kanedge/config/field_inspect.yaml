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
    gps_topic: /fix # "" for none
    odom_topic: /odom # for where there is no fix; "" for none

    # Which of a camera's results are recorded. ROS topics get them all.
    every_m: 0.5
    every_s: 1.0
    masks: true

    robot_id: "" # in quotes; by default the host's name and a digest of its hardware
    outbox_dir: "" # by default in the user's state folder
    outbox_mb: 512.0

    mqtt_url: "" # mqtt://HOST:1883 or mqtts://USER@HOST:8883
    mqtt_prefix: kanedge
    mqtt_ca_file: ""
    mqtt_password_file: ""
    budget_mb_per_hour: 0.0 # 0 for no limit
    remote_control: false
